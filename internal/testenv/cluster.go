package testenv

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Cluster is three RabbitMQ nodes, the fewest with which a quorum queue survives the loss of one.
type Cluster []*Rabbit

// StartCluster starts three nodes and joins them.
func StartCluster(ctx context.Context, opts RabbitOptions) (Cluster, error) {
	var c Cluster
	var network erlangNetwork
	for range 3 {
		node, err := prepareRabbit(ctx, opts, &network)
		if err != nil {
			c.Close()
			return nil, err
		}
		c = append(c, node)
	}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close kills the nodes and removes their data.
func (c Cluster) Close() {
	for _, node := range c {
		node.Close()
	}
}

func (c Cluster) start(ctx context.Context) error {
	var boots errgroup.Group
	for _, node := range c {
		boots.Go(func() error { return node.Start(ctx) })
	}
	if err := boots.Wait(); err != nil {
		return err
	}
	for _, node := range c[1:] {
		for _, args := range [][]string{{"stop_app"}, {"join_cluster", c[0].name}, {"start_app"}} {
			if _, err := node.Ctl(args...); err != nil {
				return err
			}
		}
	}
	return nil
}
