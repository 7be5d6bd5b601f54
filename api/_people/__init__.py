"""How people differ in a phase fit: their measures, tests between groups, and strategies."""
