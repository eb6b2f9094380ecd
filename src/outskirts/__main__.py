"""``python -m outskirts``."""

from outskirts.cli import main

if __name__ == "__main__":
    main()
