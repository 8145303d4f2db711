"""`python -m fairlane` is the `fairlane` command."""

from fairlane.gateway.cli.main import main

if __name__ == "__main__":
    main()
