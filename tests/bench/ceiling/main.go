// Command ceiling does the least that a forwarder can: it reads deliveries and posts them. It acks before the call,
// and has no router, store, check, timeout or metric. It shows roughly what the machine and the AMQP client allow.
package main

import (
	"flag"
	"log"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/valyala/fasthttp"
)

var (
	queue      = flag.String("queue", "", "the queue to consume")
	downstream = flag.String("forward", "", "the URL to post each message to")
)

const (
	callers  = 64   // at once; 256 are slower
	prefetch = 1024 // a quarter of it is acked at a time
)

func main() {
	flag.Parse()
	conn, err := amqp.Dial(os.Getenv("WEBHOOKS_AMQP_URL"))
	check(err)
	ch, err := conn.Channel()
	check(err)
	check(ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume(*queue, "", false, false, false, false, nil)
	check(err)

	bodies := make(chan []byte, prefetch/4)
	client := &fasthttp.Client{MaxConnsPerHost: callers, WriteBufferSize: 64 << 10}
	for range callers {
		go post(client, bodies)
	}
	for d := range deliveries {
		if bodies <- d.Body; d.DeliveryTag%(prefetch/4) == 0 {
			check(d.Ack(true))
		}
	}
}

func post(client *fasthttp.Client, bodies <-chan []byte) {
	var request fasthttp.Request
	var answer fasthttp.Response
	request.SetRequestURI(*downstream)
	request.Header.SetMethod(fasthttp.MethodPost)
	for body := range bodies {
		request.SetBodyRaw(body)
		check(client.Do(&request, &answer))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
