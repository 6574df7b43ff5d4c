import sys

from cdgmc.cli.main import main

sys.exit(main())
