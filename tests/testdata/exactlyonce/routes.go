// Package handlers is added to internal/handlers to run the recipe, whose own package keeps its names apart from yours.
package handlers

import (
	"example.com/webhooks/internal/webhook"
	"example.com/webhooks/tests/testdata/exactlyonce/recipe"
)

// Routes has the recipe's handler alone.
func Routes(Deps) []webhook.Route { return []webhook.Route{recipe.Route()} }
