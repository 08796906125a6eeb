"""Container images: the controller pulls them, and each node unpacks them into its store."""
