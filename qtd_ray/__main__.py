"""`python -m qtd_ray` is `qtd-ray`."""

from qtd_ray.cli import main

if __name__ == "__main__":
    main()
