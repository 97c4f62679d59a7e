"""What the server and its client share: the routes, their parameters, and problems."""
