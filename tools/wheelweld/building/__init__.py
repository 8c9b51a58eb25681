"""From a package's source to its merged wheel."""
