from mdmcorpus.cli import main

main()
