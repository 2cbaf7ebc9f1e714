package docker

import (
	"context"
	"fmt"
	"time"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	inspectPatience = 15 * time.Second
	// stallPatience is how long a pull may go without a word from the engine.
	stallPatience = 10 * time.Minute
	progressEvery = 10 * time.Second
)

// Image is what a container's config depends on.
type Image struct {
	Workdir string
	Env     []string
}

// Fetch pulls the image if its policy says so, and tells note how that goes.
func (o *Options) Fetch(ctx context.Context, note func(string)) (Image, error) {
	name, err := reference.ParseNormalizedNamed(o.Image)
	if err != nil {
		return Image{}, fmt.Errorf("%q is not an image: %w", o.Image, err)
	}
	image, err := o.inspect(ctx)
	switch missing := IsGone(err); {
	case missing && o.Pull == model.PullNever:
		return Image{}, fmt.Errorf("the node does not have the image %s, and the job's pull policy is never", o.Image)
	case !missing && (err != nil || o.Pull != model.PullAlways):
		return image, err
	}
	note("pulling " + o.Image)
	began := time.Now()
	if err := o.pull(ctx, reference.Domain(name), note); err != nil {
		return Image{}, fmt.Errorf("cannot pull %s: %w", o.Image, err)
	}
	note(fmt.Sprintf("pulled %s in %s", o.Image, time.Since(began).Round(100*time.Millisecond)))
	return o.inspect(ctx)
}

func (o *Options) inspect(ctx context.Context) (Image, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	return call(ctx, o.Engine, func(api *client.Client) (Image, error) {
		found, err := api.ImageInspect(ctx, o.Image)
		if err != nil || found.Config == nil {
			return Image{}, err
		}
		return Image{Workdir: found.Config.WorkingDir, Env: found.Config.Env}, nil
	})
}

func (o *Options) pull(ctx context.Context, domain string, note func(string)) error {
	auth, err := o.authFor(domain)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(stallPatience, func() { cancel(fmt.Errorf("it made no progress for %s", stallPatience)) })
	defer stalled.Stop()
	// A registry's refusal may come as a message, after the engine has answered with success.
	refused, err := call(ctx, o.Engine, func(api *client.Client) (*jsonstream.Error, error) {
		response, err := api.ImagePull(ctx, o.Image, client.ImagePullOptions{RegistryAuth: auth})
		if err != nil {
			return nil, err
		}
		defer func() { _ = response.Close() }()
		layers, noted := progress{}, time.Time{}
		for message, err := range response.JSONMessages(ctx) {
			if err != nil || message.Error != nil {
				return message.Error, err
			}
			stalled.Reset(stallPatience)
			if layers.add(message) && time.Since(noted) >= progressEvery {
				noted = time.Now()
				note(layers.String())
			}
		}
		return nil, nil
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case refused != nil:
		return refused
	}
	return err
}

// progress has a pull's layers by their ids.
type progress map[string]layer

type layer struct {
	downloadedBytes int64
	done            bool
}

// add reports whether the message shows work under way.
func (p progress) add(message jsonstream.Message) (working bool) {
	l := p[message.ID]
	switch message.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		if working = message.Progress != nil; working {
			l.downloadedBytes = message.Progress.Current
		}
	case "Extracting":
		working = true
	case "Pull complete", "Already exists":
		l.done = true
	default:
		return false
	}
	p[message.ID] = l
	return working
}

func (p progress) String() string {
	var bytes, done int64
	for _, l := range p {
		if bytes += l.downloadedBytes; l.done {
			done++
		}
	}
	return fmt.Sprintf("pulling: %d of %d layers done, %.1f MiB downloaded", done, len(p), float64(bytes)/(1<<20))
}
