"""The gRPC services. They only translate between the wire and the parts in `farm.cache`."""
