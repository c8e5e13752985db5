"""The words behind each label.

Models give evidence by word, where words are parted by white space. Nothing that is done to a text on its way to a
tokenizer changes how many words it has, so a word's number holds in the text as the user gave it.
"""
