"""The build cache: gRPC, then the action cache with its leases, then a store on disk and in S3."""
