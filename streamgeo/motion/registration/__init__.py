"""The rigid pose of one shape against another, from no first guess."""
