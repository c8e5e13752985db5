"""What every layer needs: the store, tables, labels, metrics, specs, settings and errors."""
