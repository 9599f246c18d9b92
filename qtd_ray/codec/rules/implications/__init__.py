"""Implications such as ``if status = retired then salary is null``."""
