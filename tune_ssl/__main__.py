from tune_ssl.cli.main import main

main()
