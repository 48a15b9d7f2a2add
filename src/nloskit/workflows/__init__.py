"""What joins the layers: each public verb, from files to files."""
