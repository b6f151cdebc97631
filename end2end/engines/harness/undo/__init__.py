"""Tables with a mistake in their past, and what taking it back must leave."""
