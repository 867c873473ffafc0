from intentspace.cli import main

main()
