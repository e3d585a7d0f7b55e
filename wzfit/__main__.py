from wzfit.cli import main

main(prog_name="wzfit")
