"""The one number on which generated code and the runtime agree."""

CONTRACT = 2
