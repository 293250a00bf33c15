"""Every job at every size, beside its fastest peer."""
