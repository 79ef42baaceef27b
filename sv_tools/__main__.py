from sv_tools.cli import main

main()
