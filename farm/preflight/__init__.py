"""What can be known before downloading or compiling. Builds, the doctor and dry runs all ask here."""
