"""The `migwarden` command. Each command imports its machinery when it runs, so that help stays quick."""
