"""From the IR to formatted Python source."""
