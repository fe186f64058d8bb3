"""Bagged trees and random forests."""
