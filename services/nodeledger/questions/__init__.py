"""Every read, as a question. The Python API, the command line and HTTP all ask these."""
