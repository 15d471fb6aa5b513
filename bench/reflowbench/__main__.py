from reflowbench.cli import main

main()
