from nodeledger.cli.main import main

main()
