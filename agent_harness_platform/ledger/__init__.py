"""The record of every run: each call's intent and outcome, decisions, and the audit chain. Imports no runtime."""
