import sys

from qoil.pipeline.cli import main

if __name__ == "__main__":
    sys.exit(main())
