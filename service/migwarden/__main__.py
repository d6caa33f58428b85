from migwarden.cli.app import main

main()
