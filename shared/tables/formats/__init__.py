"""One reader for each kind of file. Each gives a `Source`, and `detect.open_source` picks among them."""
