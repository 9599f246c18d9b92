#!/usr/bin/env python
"""`qtd-ray generate` as a Ray job. It takes the same arguments."""

import sys

from qtd_ray.cli import main

if __name__ == "__main__":
    main(["generate", *sys.argv[1:]])
