"""The labels that data sets keep beside their scans: boxes, and a class for each point."""
