import sys

from skillcue.cli.main import main

sys.exit(main())
