from streamgeo.cli import main

main()
