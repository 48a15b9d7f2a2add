from nloskit.cli import main

main()
