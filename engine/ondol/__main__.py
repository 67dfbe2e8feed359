from ondol.cli import main

main(prog_name="ondol")
