"""Dtypes and the rules between them. Pure data: nothing here touches an array."""
