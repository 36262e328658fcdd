from applier_cli.main import main

main()
