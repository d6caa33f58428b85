"""Tenants and administrators at work while everything around the service fails."""
