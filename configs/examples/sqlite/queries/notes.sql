SELECT count(DISTINCT note) FROM orders WHERE id <= 40000;
