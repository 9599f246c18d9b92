"""The paper as published: Algorithm 2, its rivals and the constants of Theorem 4.1, with an oracle to check them."""
