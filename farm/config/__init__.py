"""The fleet file, inventories and the specs of tools, read into records."""
