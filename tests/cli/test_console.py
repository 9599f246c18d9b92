from qtd_ray.cli import console


def test_a_log_gets_a_line_with_the_time_left_every_ten_seconds(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    with console.progress("Sampling", total=100) as bar:
        for now[0] in range(1, 26):
            bar.advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "Sampling: 10%, about 0:01:30 left",
        "Sampling: 20%, about 0:01:20 left",
    ]


def test_a_terminal_gets_a_bar_in_which_markup_is_text(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with console.progress("Sampling", total=4) as bar:
        bar.update(1, "[/red]")
    shown = capsys.readouterr()
    assert "25%" in shown.err and "[/red]" in shown.err and not shown.out
