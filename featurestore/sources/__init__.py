"""Where images can be: a folder, a zip or an S3 prefix, behind one interface."""
