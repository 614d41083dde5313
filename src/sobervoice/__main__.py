"""The entry point of `python -m sobervoice`."""

from sobervoice.cli import main

if __name__ == "__main__":
    main()
