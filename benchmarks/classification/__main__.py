from benchmarks.classification.shipped import main

main()
