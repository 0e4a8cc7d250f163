package app

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/webhooks/internal/forward"
	"example.com/webhooks/internal/ingress"
	"example.com/webhooks/internal/settings"
	"example.com/webhooks/internal/webhook"
)

// family is the variables ROUTE_<NAME>_* or SOURCE_<NAME>_*, whose names the operator chooses.
type family struct {
	prefix    string
	definedBy string   // the setting that brings a member into being
	endings   []string // every setting's name
}

var (
	routeFamily  = newFamily("ROUTE_", "URL", &webhook.Policy{}, &forward.Settings{})
	sourceFamily = newFamily("SOURCE_", "SECRETS", &ingress.SourceSettings{})

	// Kubernetes gives every pod these for each Service, such as one named webhooks or webhooks-source-stripe.
	fromKubernetes = regexp.MustCompile(`(^|_)(SERVICE_(HOST|PORT)(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_\w+)?)?)$`)
)

func newFamily(prefix, definedBy string, structs ...any) family {
	f := family{prefix: prefix, definedBy: definedBy}
	for _, target := range structs {
		f.endings = append(f.endings, spellings(settings.Describe(target))...)
	}
	return f
}

// spellings returns every name by which the variables can be set.
func spellings(variables []settings.Variable) (names []string) {
	for _, v := range variables {
		if names = append(names, v.Name); v.Secret {
			names = append(names, v.Name+"_FILE")
		}
	}
	return names
}

func (f family) prefixOf(name string) string { return f.prefix + strings.ToUpper(name) + "_" }

// split cuts a variable into a member's name and a setting. Both may have underscores, so the longest setting wins.
func (f family) split(variable string) (name, setting string) {
	rest, ok := strings.CutPrefix(variable, f.prefix)
	for _, ending := range f.endings {
		if start, found := strings.CutSuffix(rest, "_"+ending); ok && found && len(ending) > len(setting) {
			name, setting = strings.ToLower(start), ending
		}
	}
	return name, setting
}

// members returns the names that the environment defines, sorted.
func (f family) members(loader *settings.Loader) (names []string) {
	for _, variable := range loader.Names() {
		if name, setting := f.split(variable); strings.TrimSuffix(setting, "_FILE") == f.definedBy {
			loader.Report(variable, webhook.CheckName(name))
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func loadRoutes(loader *settings.Loader, handlers []webhook.Route) []RouteSettings {
	var routes []RouteSettings
	taken := map[string]bool{}
	for _, handler := range handlers {
		prefix := routeFamily.prefixOf(handler.Name)
		if err := webhook.CheckName(handler.Name); err != nil {
			loader.Report(prefix+"*", fmt.Errorf("in the list of handlers, %w", err))
		}
		if taken[handler.Name] {
			loader.Report(prefix+"*", fmt.Errorf("two handlers are named %q, and would share one queue", handler.Name))
		}
		taken[handler.Name] = true

		route := RouteSettings{Name: handler.Name, Policy: handler.Policy}
		loader.Load(prefix, &route.Policy)
		for _, setting := range spellings(settings.Describe(&forward.Settings{})) {
			if slices.Contains(loader.Names(), prefix+setting) {
				loader.Report(prefix+setting, fmt.Errorf("is for a route that forwards, but %q is a Go handler", route.Name))
			}
		}
		routes = append(routes, route)
	}
	for _, name := range routeFamily.members(loader) {
		if taken[name] {
			continue
		}
		route := RouteSettings{Name: name, Policy: webhook.DefaultPolicy(), Forwards: true}
		loader.Load(routeFamily.prefixOf(name), &route.Forward)
		loader.Load(routeFamily.prefixOf(name), &route.Policy)
		routes = append(routes, route)
	}
	return routes
}

func loadSources(loader *settings.Loader) []ingress.SourceSettings {
	var sources []ingress.SourceSettings
	for _, name := range sourceFamily.members(loader) {
		source := ingress.SourceSettings{Name: name}
		loader.Load(sourceFamily.prefixOf(name), &source)
		sources = append(sources, source)
	}
	return sources
}

// checkUnread reports the ROUTE_ and SOURCE_ variables that nothing read. Any other may belong to a handler, so it
// earns a warning at most.
func checkUnread(loader *settings.Loader) (warnings []string) {
	const typoEdits = 2
	known := spellings(loader.Variables())
	for _, variable := range loader.Names() {
		if slices.Contains(known, variable) || fromKubernetes.MatchString(variable) {
			continue
		}
		nearest, edits := settings.Nearest(variable, known)
		switch {
		case strings.HasPrefix(variable, routeFamily.prefix):
			loader.Report(variable, routeFamily.whyUnread(variable, known))
		case strings.HasPrefix(variable, sourceFamily.prefix):
			loader.Report(variable, sourceFamily.whyUnread(variable, known))
		case edits <= typoEdits:
			warnings = append(warnings, fmt.Sprintf("%s is not a setting; did you mean %s?",
				settings.Prefix+variable, settings.Prefix+nearest))
		}
	}
	return warnings
}

// whyUnread says why nothing read one of the family's variables.
func (f family) whyUnread(variable string, known []string) error {
	name, setting := f.split(variable)
	if setting == "" {
		// The member may be undefined because of this very typo, so try each setting after each underscore.
		candidates := slices.DeleteFunc(slices.Clone(known), func(other string) bool {
			return !strings.HasPrefix(other, f.prefix)
		})
		for i := len(f.prefix); i <= len(variable); i++ {
			if i == len(variable) || variable[i] == '_' {
				for _, ending := range f.endings {
					candidates = append(candidates, variable[:i]+"_"+ending)
				}
			}
		}
		nearest, _ := settings.Nearest(variable, candidates)
		return fmt.Errorf("is not a setting; did you mean %s?", settings.Prefix+nearest)
	}
	kind := strings.ToLower(strings.TrimSuffix(f.prefix, "_"))
	definer := settings.Prefix + f.prefixOf(name) + f.definedBy
	problem := fmt.Sprintf("no %s is named %q: %s would define it", kind, name, definer)
	peers := slices.DeleteFunc(slices.Clone(known), func(other string) bool {
		_, otherSetting := f.split(other)
		return otherSetting != setting
	})
	if nearest, _ := settings.Nearest(variable, peers); nearest != "" {
		return fmt.Errorf("%s, or did you mean %s?", problem, settings.Prefix+nearest)
	}
	return errors.New(problem)
}
